"""Having the Dispatcher start runs and other jobs, and handling their ends."""
