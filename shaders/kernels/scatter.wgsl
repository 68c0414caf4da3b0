{# Writes each element where `destination` says, or combines it there atomically. #}
{% extends "kernels/frame.wgsl" %}
{% block body %}
    {{ "_ = update" if atomic else "store" }}(destination(thread), element(thread));
{% if outputs | length > 1 %}
    store_second(destination(thread), second_element(thread));
{% endif %}
{% endblock %}
