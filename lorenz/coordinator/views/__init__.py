"""Read-only views of the state, for the dashboards, the API and `lorenz why`."""
