"""Measured samples that hold no usable heart: lifted electrodes and artefact."""
