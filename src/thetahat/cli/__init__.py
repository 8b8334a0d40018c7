"""The thetahat command."""
