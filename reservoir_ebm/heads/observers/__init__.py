"""The ECG paper's head: two observers of the reservoir, one each way in time."""
