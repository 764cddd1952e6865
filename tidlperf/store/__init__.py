"""The released JSON, to and from profiles. Every later release must open what this one writes.

A stored type that derives from one of `profile/` takes that one's fields as its keys. So add a field with a default,
and never rename one. Whatever a report stores twice, or in another shape, is known only here.
"""
