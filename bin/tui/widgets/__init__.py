"""The parts of the screen. They show what they are given and report what the user did."""
