"""What the theory says of a system: spectra, synchronisations, and the theorems' conditions."""
