"""River estimators, each an encoder in front of a readout."""
