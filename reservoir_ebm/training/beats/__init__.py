"""Training the detector and the model of the rhythm, which all the models that fill share."""
