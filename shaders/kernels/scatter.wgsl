{# Writes each element where `destination` says, or combines it there atomically. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    {{ "_ = update" if atomic else "store" }}(destination(thread), element(thread));
{% endblock %}
