"""Studies: their arguments, their folders, and the hosts that share them."""
