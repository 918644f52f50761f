"""When the heart beat, and where a lead shows it: one trained detector, and one trained tracker."""
