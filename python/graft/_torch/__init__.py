"""The PyTorch front end. Only `graft.torch_backend` and sessions of exported programs import it."""
