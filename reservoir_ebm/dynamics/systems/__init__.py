"""Sources, and the reservoirs that they drive."""
