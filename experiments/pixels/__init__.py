"""What the Procgen studies say of the prediction and of the learned encoder."""
