"""SMTP and LMTP: the door, which passes each message on before it answers, and the syntax that `relay` shares."""
