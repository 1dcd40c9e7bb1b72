"""Seeded generators of awkward but ordinary worlds, one for each setting, on which defaults are judged."""
