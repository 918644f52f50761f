"""What is true of each kind of signal. `kind.Kind` says what that is, and `kinds` lists them."""
