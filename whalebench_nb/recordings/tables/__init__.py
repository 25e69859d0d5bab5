"""Tables of annotations in any format, and of windows."""
