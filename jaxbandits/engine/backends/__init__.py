"""The ways to compile a game for many runs, and the choice among them."""
