"""What is particular to contextual, linear, convex and episodic play, for learners and worlds alike."""
