"""thetahat."""
