"""Launch and compilation events, in the form that placeholder handlers get them."""
