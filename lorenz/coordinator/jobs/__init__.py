"""Having the Dispatcher start runs and the work around them, and closing what it has seen gone."""
