"""Works out where each pointer may point, and so which memory each call reads and writes."""
