"""What the trackers of GitHub, GitLab and Gitea share: a repository's numbered issues, with labels for states."""
