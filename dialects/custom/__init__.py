"""What the custom ops of TensorFlow and MediaPipe compute. A model with none loads none of it."""
