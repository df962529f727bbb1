"""What a person reviews: the versions of an issue's work, their files and lines, and comments on those."""
