"""`lorenz doctor`: what would go wrong at start-up, found before it."""
