"""The sandbox around what an agent runs. docs/security.md says what it allows."""
