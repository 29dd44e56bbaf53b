"""Williams's worked examples, and his open question: which reading fits real data better?"""
