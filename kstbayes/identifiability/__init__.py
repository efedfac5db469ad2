"""What the data can decide: verdicts, flat directions and bounds."""
