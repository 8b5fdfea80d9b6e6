"""What a head or a neuron does over many prompts."""
