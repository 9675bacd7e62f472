"""What the callbacks for Keras, Lightning, MindSpore and Transformers are built from."""
