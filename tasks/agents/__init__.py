"""The agents that review a slide, and the loop that holds them to the rules."""
