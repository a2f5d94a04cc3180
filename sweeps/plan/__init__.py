"""Study → grid → trials → packs. Nothing here trains, or starts Ray."""
