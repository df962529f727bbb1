"""Another machine, as a Host. It needs sshd, bash and the POSIX tools, and nothing of ours."""
