def render_page(metrics):
    return ""
