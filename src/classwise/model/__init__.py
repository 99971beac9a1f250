"""A trained model as plain data: schema, encoders, classifiers, calibration and decision rule."""
