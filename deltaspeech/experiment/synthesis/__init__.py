"""The `synthesis` recipe: what Z(s) is worth to a network that predicts frames from phones."""
