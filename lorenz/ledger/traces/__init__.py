"""Reading traces, of any size, as Sessions and Lorenz 0.1 write them. `pages` is the way in:

    page = last_page(path)                        # The newest items, oldest first.
    older = last_page(path, before=page.before)   # While `before` is not None.
    news = follow(path, page.end, mark=page.mark) # Again and again, each time from the last page.

An item that grows, such as a streamed message or a tool call, comes again whole under the same `id`.
"""
