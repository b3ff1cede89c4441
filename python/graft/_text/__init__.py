"""Text in and out of a `Generator`: what `graft generate` runs."""
