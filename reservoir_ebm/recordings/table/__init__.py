"""Tables with one sample on each row, as devices and spreadsheets write them."""
