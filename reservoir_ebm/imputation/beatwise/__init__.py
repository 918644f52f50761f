"""Filling beat by beat: settle when the heart beat, then copy each beat from its lead's others.

Nothing here is trained, so it serves any head.
"""
