"""From an array with gaps to a filled one: one engine under the imputer and the stream."""
