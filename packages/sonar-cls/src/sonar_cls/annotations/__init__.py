"""Tables of events in long recordings, as other tools and people write them."""
