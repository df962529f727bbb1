"""The built-in worker drivers. Each is found through an entry point, as any other is."""
