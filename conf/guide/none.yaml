# What an inference scheme that needs no guide brings.
name: none
