"""Arrays in, intervals out. Nothing here knows a store or a method."""
