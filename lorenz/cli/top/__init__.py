"""The terminal view. It is a client of the API, and the only user of Textual."""
