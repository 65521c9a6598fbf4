"""What someone on call sees and does. The commands, Rose and the queues' metrics all come through here."""
