"""The built-in forges. The Delivery service finds them by entry point, as it does a plug-in."""
