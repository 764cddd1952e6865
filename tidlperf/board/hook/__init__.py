"""The hook, which runs inside the application's own Python and must not be felt there.

It is copied to a temporary folder under another name, so its imports are relative. At start-up it imports only what is
built into Python: any other module would hide one of the application's that has the same name.
"""
