"""One module a page. Each defines a Blueprint named `bp`, which `create_app` finds and registers."""
